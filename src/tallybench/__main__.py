from tallybench.cli import main

main()
