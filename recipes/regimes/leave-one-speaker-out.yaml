# Train on the others, and test on one speaker's test sentences. Pass it after a model's recipe, with
# --data.held_out '[NAME]'.
regime: leave-one-speaker-out
