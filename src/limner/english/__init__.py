"""All that is English: word lists, the list of concepts, grammar, templates, and how to speak of people."""
