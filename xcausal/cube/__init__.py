"""From a Dataset to checked arrays: variables, time axis and masks."""
