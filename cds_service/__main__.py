from cds_service.cli import main

main(prog_name="delirium-cds")
