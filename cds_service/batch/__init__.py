"""One job for each of many patients, from files or a server, on any number of cores."""
