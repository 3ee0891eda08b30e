from scout_guard.cli import main

main()
