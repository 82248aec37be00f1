"""The layers that a Stable-Baselines3 policy applies in `predict(observation, deterministic=True)`."""

import os
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import nn, random

from handrail.agents.networks import torch_modules
from handrail.agents.networks.layers import Clip, Layer, Rescale


class NormalizationWarning(UserWarning):
    """A zip is read without the `VecNormalize` that its observations passed through."""


def layers_of(model: Any, normalize: Any) -> list[Layer]:
    """See `Network.from_sb3`."""
    policy = (
        _load_policy(Path(model), normalize)
        if isinstance(model, str | os.PathLike)
        else getattr(model, "policy", model)
    )
    if not isinstance(policy, BasePolicy):
        raise ValueError(
            f"expected a Stable-Baselines3 model or the path of its zip, not {type(model).__name__}"
        )
    actions, observations = _continuous(policy.action_space), _floats(policy.observation_space)
    if normalize is None and hasattr(model, "get_vec_normalize_env"):
        normalize = model.get_vec_normalize_env()

    layers = [] if normalize is None else _normalization(normalize, observations)
    layers += actor_layers(policy)
    low, high = actions.low.ravel(), actions.high.ravel()
    if policy.squash_output:  # `unscale_action`, with the same intermediate sum
        return [*layers, Rescale(np.ones_like(low), np.ones_like(low)), Rescale(0.5 * (high - low), low)]
    clip = Clip(low, high)
    if np.any(clip.low != low) or np.any(clip.high != high):  # its allowance covers float64 limits
        return [*layers, clip, Rescale(np.ones_like(low), np.zeros_like(low))]
    return [*layers, clip]


def scores_of(path: Path, normalize: Any) -> tuple[list[Layer], bool]:
    """The layers of a zip that score its discrete actions, and whether it learned with masks."""
    policy = _load_policy(path, normalize)
    if not isinstance(policy.action_space, spaces.Discrete):
        raise ValueError(f"{path}: the task has discrete actions, and the model has {policy.action_space}")
    layers = [] if normalize is None else _normalization(normalize, _floats(policy.observation_space))
    return layers + actor_layers(policy), isinstance(policy, MaskableActorCriticPolicy)


def actor_layers(policy: BasePolicy) -> list[Layer]:
    """From the observation to the action before it is clipped or unscaled, or to the logits."""
    return list(torch_modules.layers_of(_actor(policy)))


def _continuous(actions: Any) -> spaces.Box:
    if not isinstance(actions, spaces.Box):
        raise ValueError(
            f"the model has discrete actions, {actions}; a Network needs continuous ones, in a Box"
        )
    return actions


def _floats(observations: Any) -> spaces.Box:
    if not isinstance(observations, spaces.Box) or not np.issubdtype(observations.dtype, np.floating):
        raise ValueError(f"observations must be a Box of floats, not {observations}")
    return observations


def _load_policy(path: Path, normalize: Any) -> BasePolicy:
    """Build the policy alone: `load` needs the algorithm's class, and would allocate its replay buffer."""
    try:
        data, weights, _ = load_from_zip_file(path, device="cpu")
    except OSError as error:
        raise ValueError(f"{path}: cannot be read ({error.strerror})") from None
    if not data or "policy_class" not in data or "policy" not in weights:
        raise ValueError(f"{path}: not a model saved by Stable-Baselines3")
    if normalize is None and data.get("_last_original_obs") is not None:
        message = f"{path} was trained with a VecNormalize; pass it as `normalize`"
        warnings.warn(message, NormalizationWarning, stacklevel=4)
    options = dict(data["policy_kwargs"])
    if data.get("use_sde"):
        options["use_sde"] = True
    both = _floats(data["observation_space"]), data["action_space"]
    with random.fork_rng(devices=[]):  # the weights that it draws are replaced at once
        policy = data["policy_class"](*both, lambda progress: 0.0, **options)
    policy.load_state_dict(weights["policy"])
    return policy


def _actor(policy: Any) -> nn.Module:
    if type(policy) in (ActorCriticPolicy, MaskableActorCriticPolicy):
        extractor, modules = (
            policy.pi_features_extractor,
            [policy.mlp_extractor.policy_net, policy.action_net],
        )
        if getattr(policy.action_dist, "bijector", None) is not None:
            modules.append(nn.Tanh())
    elif type(policy) is SACPolicy:
        extractor, modules = (
            policy.actor.features_extractor,
            [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()],
        )
    elif type(policy) is DQNPolicy:
        extractor, modules = policy.q_net.features_extractor, [policy.q_net.q_net]
    elif type(policy) is TD3Policy:
        extractor, modules = policy.actor.features_extractor, [policy.actor.mu]
    else:
        raise ValueError(
            f"{type(policy).__name__} is not supported; use the MlpPolicy of PPO, A2C, SAC, TD3 or DDPG"
        )
    if type(extractor) is not FlattenExtractor:
        raise ValueError(f"the features extractor {type(extractor).__name__} is not supported")
    return nn.Sequential(*modules)


def _normalization(normalize: Any, observations: spaces.Box) -> list[Layer]:
    if isinstance(normalize, str | os.PathLike):
        try:
            normalize = pickle.loads(Path(normalize).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(f"{normalize}: not a saved VecNormalize ({error})") from None
    if not isinstance(normalize, VecNormalize):
        raise ValueError(
            f"normalize must be a VecNormalize or the path of one, not {type(normalize).__name__}"
        )
    if not normalize.norm_obs:
        return []
    statistics = normalize.obs_rms
    if isinstance(statistics, dict) or statistics.mean.shape != observations.shape:
        raise ValueError(f"the VecNormalize is not for observations of shape {observations.shape}")
    mean, deviation = statistics.mean.ravel(), np.sqrt(statistics.var + normalize.epsilon).ravel()
    limit = np.full(len(mean), normalize.clip_obs)
    return [Rescale(1 / deviation, -mean / deviation), Clip(-limit, limit)]
