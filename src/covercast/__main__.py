"""Run the command line as `python -m covercast`."""

from covercast.cli.commands import main

if __name__ == "__main__":
    main()
