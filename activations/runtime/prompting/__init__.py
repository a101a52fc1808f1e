"""From texts and conversations to tokens, and which of those are read."""
