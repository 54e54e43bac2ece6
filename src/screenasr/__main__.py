from screenasr.cli import main

main()
