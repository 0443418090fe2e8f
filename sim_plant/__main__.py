from sim_plant.cli import main

main()
