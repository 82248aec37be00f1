"""Sets methods side by side: results, figures, the report and the video."""
