from dingbus.cli.main import main

main()
