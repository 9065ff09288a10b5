"""From a code or a name to a concept, through the tables in mappings/ and the site's own."""
