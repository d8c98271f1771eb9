from fedfire.cli.app import main

main()
