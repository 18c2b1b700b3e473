"""Speech in, model-labelled corpus out: the gesture model, the teacher and the sensor map."""
