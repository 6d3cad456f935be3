from selreport.cli import main

main()
