from terrarium.cli import main

raise SystemExit(main())
