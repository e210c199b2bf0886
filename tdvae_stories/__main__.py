from tdvae_stories.cli import main

main()
