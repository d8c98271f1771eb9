"""`fedfire watch`: the main loop, the scheduler, replay of files, reloading and status."""
