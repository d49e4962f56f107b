from spamd.cli import main

main(prog_name="spamd")
