from tensorferry.cli import main

main()
