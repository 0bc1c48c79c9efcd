"""The public methods: their arguments, their kernel and their outputs."""
