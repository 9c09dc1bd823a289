"""What a number, such as a time, tracks. docs/numbers.md states the model."""
