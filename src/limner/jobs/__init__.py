"""Resumable captioning jobs and their writers. `job.CaptionJob` is the way in."""
