from graph_etl.cli import main

main()
