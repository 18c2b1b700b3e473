# One model for all speakers. Pass it after a model's recipe.
regime: generic
