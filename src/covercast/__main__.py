"""Run the command line as `python -m covercast`."""

from covercast.batch.cli import main

if __name__ == "__main__":
    main()
