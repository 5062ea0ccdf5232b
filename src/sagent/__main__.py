from sagent.cli.main import main

main()
