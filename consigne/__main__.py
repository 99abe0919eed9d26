from consigne.cli import main

main()
