from jaxbandits.cli import main

main()
