"""Fill in the alt text that the images of HTML and Markdown documents lack."""
