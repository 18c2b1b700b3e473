# One model for all speakers. Give it after a model's recipe.
regime: generic
