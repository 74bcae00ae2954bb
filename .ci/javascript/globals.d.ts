/** `bowline wrap` defines it above the plugin's own text. */
declare const SOCKET: string;
