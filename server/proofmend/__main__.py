from proofmend.cli.app import main

main()
