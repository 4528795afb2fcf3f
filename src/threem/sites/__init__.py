"""A site's pages: which images lack alt text, which files they show, and how to put the text in."""
