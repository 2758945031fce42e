from visword_app.cli import main

main()
