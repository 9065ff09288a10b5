-- Runs once, on an empty volume. The service owns one database and is no superuser.
\set password `cat /run/secrets/db-password`
CREATE ROLE delirium LOGIN PASSWORD :'password';
CREATE DATABASE delirium OWNER delirium;
REVOKE ALL ON DATABASE delirium FROM PUBLIC;
