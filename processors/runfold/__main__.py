from runfold.cli import main

main()
