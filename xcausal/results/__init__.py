"""The result format, its thresholds and its exports."""
