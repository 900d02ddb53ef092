from mcverify.cli.commands import main

main()
