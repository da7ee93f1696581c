from runfold.interfaces.cli import main

main()
