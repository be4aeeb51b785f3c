"""The step types: how a transform or a selection step is defined, called and applied."""
