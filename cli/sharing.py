"""Commands that move stores between people and machines."""

COMMANDS = ()
