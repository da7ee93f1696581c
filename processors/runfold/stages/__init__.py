"""The stages that turn events into views: names, runs, jobs, datasets and incidents, in that order."""
