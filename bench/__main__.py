from bench.commands.cli import main

main()
