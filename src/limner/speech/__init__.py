"""What is said in a video: its subtitles, or what Whisper hears."""
