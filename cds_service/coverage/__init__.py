"""How much of a site's export the tables can read, and which codes they lack."""
