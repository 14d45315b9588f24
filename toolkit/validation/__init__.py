"""From what a model sent to the arguments that a tool receives, or to an error that the model can act on."""
