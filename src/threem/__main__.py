from threem.cli import main

raise SystemExit(main())
