"""Commands that ask a model questions."""

COMMANDS = ()
