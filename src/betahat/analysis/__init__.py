"""The main job: fit, check and conclude."""
