"""Resumable captioning jobs and their output formats. Start reading at `job.CaptionJob`."""
