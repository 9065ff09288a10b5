"""The command, but it waits for a slow store. Each worker imports this file too."""

from cds_service.store import database

database.PATIENCE_SECONDS = 60

if __name__ == "__main__":
    from cds_service.cli import main

    main()
